// Classifies a digit drawn on an 8 by 8 grid, with the model that train.py made.
#include <iostream>
#include <ortolan/ortolan.hpp>

int main(int argc, char** argv) try {
  constexpr std::string_view kInk = " .+#";
  constexpr std::string_view kRows[] = {
      " .####+ ", " .+..## ", "    .#. ", "  .+##+ ", "  +##+. ", "   #+   ", "  .#.   ", "  ##    ",
  };
  std::vector<float> pixels;
  for (const std::string_view row : kRows) {
    for (const char c : row) pixels.push_back(static_cast<float>(kInk.find(c)) / 3);
    std::cout << "    " << row << '\n';
  }

  const ortolan::Model model(argc > 1 ? argv[1] : "examples/digits/model.onnx");
  const ortolan::Outputs outputs = model.run({{"image", ortolan::Tensor::borrow(pixels, {1, 1, 8, 8})}});
  const std::span<const float> probabilities = outputs["probabilities"].data<float>();

  const auto best = std::ranges::max_element(probabilities);
  std::cout << "This is a " << best - probabilities.begin() << ", with a probability of " << *best << ".\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

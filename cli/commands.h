#pragma once

#include <ortolan/ortolan.hpp>

namespace ortolan::cli {

struct Arguments {
  std::string model;
  std::vector<std::string> inputs;  // FILE.npy or NAME=FILE.npy
  std::vector<std::string> dims;    // NAME=SIZE, for generated inputs
  int threads = 0;

  std::vector<std::string> outputs;
  std::string output_folder;

  std::string other_library;
  double seconds = 2;

  std::vector<std::string> program;  // with its arguments
};

void run(const Arguments& arguments);
void inspect(const Arguments& arguments);
void bench(const Arguments& arguments);
// Returns only by throwing.
void exec(const Arguments& arguments);
void profile(const Arguments& arguments);

}  // namespace ortolan::cli

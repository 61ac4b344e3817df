#include <gtest/gtest.h>

#include "models.h"

namespace ortolan {
namespace {

TEST(Plugins, TakeTheirShareAndOutliveTheirRegistration) {
  const Environment environment;
  environment.register_plugin("own", ORTOLAN_COMPILING_PLUGIN);
  std::vector<Device> devices = environment.devices();
  std::erase_if(devices, [](const Device& device) { return device.provider != "ExampleCompiler"; });
  const auto load = [&](const std::string& fault) {
    return make_model({"x"}, {{"Neg", {"x"}, "t"}, {"Abs", {"t"}, "u"}, {"Add", {"u", "x"}, "y"}}, {"y"},
                      {.providers = {{devices, {{"fault", fault}}}}});
  };
  EXPECT_NE(thrown<Error>([&] { load("compile"); }).find("told not to compile"), std::string::npos);
  const Model model = load("none");
  environment.unregister_plugin("own");

  std::map<std::string, std::string> providers;
  for (const AssignedNodes& part : model.assignment()) providers[part.nodes.at(0).op_type] = part.provider;
  EXPECT_EQ(providers, (decltype(providers){
                           {"Abs", "CPUExecutionProvider"}, {"Add", "ExampleCompiler"}, {"Neg", "ExampleCompiler"}}));
  EXPECT_EQ(values_of(model.run({{"x", matrix({-1, 2})}})[0]), (std::vector<float>{0, 4}));
}

}  // namespace
}  // namespace ortolan

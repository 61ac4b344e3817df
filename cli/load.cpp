#include "load.h"

#include "output.h"

namespace ortolan::cli {
namespace {

ProviderOptions provider_for(const Arguments& arguments) {
  // It keeps the plugin registered.
  static const Environment environment;
  environment.register_plugin("plugin", std::filesystem::absolute(arguments.plugin));
  std::vector<Device> devices = environment.devices();
  std::erase_if(devices, [](const Device& device) { return device.provider == "CPUExecutionProvider"; });
  if (arguments.device >= devices.size())
    throw Error(std::format("the plugin offers {} device(s) on this machine, so there is no device {}", devices.size(),
                            arguments.device));
  ProviderOptions provider = {{devices[arguments.device]}};
  for (const std::string& text : arguments.plugin_options) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) throw Error(std::format("--option takes KEY=VALUE, but got '{}'", text));
    provider.options[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return provider;
}

}  // namespace

ModelOptions options_for(const Arguments& arguments) {
  if (arguments.plugin.empty()) return {.threads = arguments.threads};
  static const ProviderOptions provider = provider_for(arguments);
  return {.threads = arguments.threads, .providers = {provider}};
}

}  // namespace ortolan::cli

#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"
#include "output.h"

namespace ortolan::cli {
namespace {

constexpr const char* kFooter = R"(Exit status:
  0  success
  1  failure
  2  wrong usage
  3  the answers differ
  4  the model has operators that are not supported)";

ExitCode run_command(int argc, char** argv, Arguments& arguments) {
  CLI::App app("Runs ONNX models on the CPU.", "ortolan");
  app.require_subcommand(1)->footer(kFooter);
  app.set_version_flag("--version", Api()->GetBuildInfoString());

  ExitCode (*chosen)(const Arguments&) = nullptr;
  const auto command = [&](const char* name, const char* description, auto action,
                           std::initializer_list<const char*> examples) {
    std::string footer = "Examples:";
    for (const char* example : examples) footer += std::format("\n  ortolan {} {}", name, example);
    return app.add_subcommand(name, description)->footer(footer)->callback([&chosen, action] { chosen = action; });
  };
  CLI::App* inspecting = command("inspect", "Show a model's inputs, outputs, operators and sizes", inspect,
                                 {"model.onnx", "model.onnx --json"});
  CLI::App* running = command(
      "run", "Run a model on files", run,
      {"model.onnx image=cat.npy -o results", "model.onnx inputs.npz", "model.onnx test_data_set_0/input_*.pb"});
  CLI::App* benching = command("bench", "Measure a model's speed, start and memory", bench,
                               {"model.onnx", "model.onnx --dim batch=8 --vs libonnxruntime.so.1.32.0"});
  CLI::App* checking = command("check", "Compare a model's answers with another library's", check,
                               {"model.onnx --vs libonnxruntime.so.1.32.0",
                                "model.onnx inputs.npz --vs libonnxruntime.so.1.32.0 --tolerance 1e-3"});
  CLI::App* profiling =
      command("profile", "Show where a model's time and memory go", profile,
              {"model.onnx --dim length=128 -t 1", "model.onnx --html report.html --trace trace.json"});
  command("exec", "Run a program that uses ONNX Runtime, with Ortolan in its place", exec, {"-- ./server --port 8080"})
      ->add_option("program", arguments.program, "The program and its arguments, after --")
      ->required();

  for (CLI::App* each : {inspecting, running, benching, checking, profiling}) {
    each->add_option("model", arguments.model, "An .onnx file")->required();
    each->add_flag("--json", arguments.json, "Print the result, or the error, as JSON");
    CLI::Option* plugin = each->add_option("--plugin", arguments.plugin, "The library of a plugin execution provider");
    each->add_option("--device", arguments.device, "Which of the plugin's devices to use (default 0)")->needs(plugin);
    each->add_option("--option", arguments.plugin_options, "KEY=VALUE for the plugin; may be repeated")
        ->needs(plugin)
        ->allow_extra_args(false);
    if (each == inspecting) continue;
    each->add_option("inputs", arguments.inputs,
                     "NAME=FILE, or just files: .npy, .npz or TensorProto. Without any, inputs are generated");
    each->add_option("--dim", arguments.dims, "NAME=SIZE of a dimension of the generated inputs (default 1)")
        ->allow_extra_args(false);
    each->add_option("-t,--threads", arguments.threads, "Threads (default: one for each core)")
        ->check(CLI::Range(0, 1024));
  }
  for (CLI::App* timing : {benching, profiling})
    timing->add_option("-s,--seconds", arguments.seconds, "How long to measure (default 2)")
        ->check(CLI::Range(0.0, 3600.0));
  for (CLI::App* comparing : {benching, checking}) {
    comparing->add_option("--vs", arguments.other_library, "Another library with ONNX Runtime's C API")
        ->required(comparing == checking);
    comparing
        ->add_option("--tolerance", arguments.tolerance,
                     "The relative L2 error up to which answers agree (default 1e-4; 1e-2 with 16-bit floats)")
        ->check(CLI::NonNegativeNumber);
  }
  running->add_option("-o,--out", arguments.output_folder, "Write each output to a file in this folder");
  running->add_option("--only", arguments.outputs, "Compute only this output; may be repeated")
      ->allow_extra_args(false);
  profiling->add_option("--trace", arguments.trace_file, "Write a trace for Perfetto to this file");
  profiling->add_option("--html", arguments.html_file, "Write a report for a browser to this file");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongUsage;
  }
  const ExitCode code = chosen(arguments);
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot write the result");
  return code;
}

}  // namespace
}  // namespace ortolan::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace ortolan::cli;
  Arguments arguments;
  try {
    return run_command(argc, argv, arguments);
  } catch (const std::exception& error) {
    std::cerr << "ortolan: " << printable(error.what()) << '\n';
    if (arguments.json) std::cout << json_text({{"error", error.what()}}) << '\n';
    const auto* known = dynamic_cast<const ortolan::Error*>(&error);
    return known && known->code() == ORT_NOT_IMPLEMENTED ? kUnsupported : kFailure;
  }
}

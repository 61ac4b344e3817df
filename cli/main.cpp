#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"

namespace {

constexpr int kFailed = 1;
constexpr int kUsage = 2;

int run_command(int argc, char** argv) {
  namespace cli = ortolan::cli;
  cli::Arguments arguments;
  CLI::App app("Runs ONNX models on the CPU.", "ortolan");
  app.require_subcommand(1);
  app.set_version_flag("--version", ortolan::Api()->GetBuildInfoString());

  const auto command = [&](const char* name, const char* description, void (*action)(const cli::Arguments&),
                           const char* example) {
    CLI::App* added = app.add_subcommand(name, description)->footer(std::string("Example:\n  ortolan ") + example);
    added->add_option("model", arguments.model, "An .onnx file")->required();
    added->callback([&arguments, action] { action(arguments); });
    return added;
  };
  CLI::App* run = command("run", "Run a model on .npy files", cli::run, "run model.onnx image=cat.npy -o results");
  command("inspect", "Show a model's inputs, outputs and metadata", cli::inspect, "inspect model.onnx");
  CLI::App* bench =
      command("bench", "Time a model", cli::bench, "bench model.onnx --dim batch=8 --vs libonnxruntime.so.1.32.0");
  CLI::App* profile =
      command("profile", "Show where a model's time goes", cli::profile, "profile model.onnx --dim length=128 -t 1");

  for (CLI::App* running : {run, bench, profile}) {
    running->add_option("inputs", arguments.inputs,
                        "NAME=FILE.npy, or files in the order of the inputs. Without any, inputs are generated");
    running->add_option("--dim", arguments.dims, "NAME=SIZE of a dimension of the generated inputs (default 1)")
        ->allow_extra_args(false);
    running->add_option("-t,--threads", arguments.threads, "Threads (default: one for each core)")
        ->check(CLI::Range(0, 1024));
  }
  for (CLI::App* timing : {bench, profile})
    timing->add_option("-s,--seconds", arguments.seconds, "How long to measure (default 2)")
        ->check(CLI::Range(0.0, 3600.0));
  run->add_option("-o,--out", arguments.output_folder, "Write each output to NAME.npy in this folder");
  run->add_option("--only", arguments.outputs, "Compute only this output; may be repeated")->allow_extra_args(false);
  bench->add_option("--vs", arguments.other_library,
                    "Another library with ONNX Runtime's C API, to time beside this one");

  CLI::App* exec = app.add_subcommand("exec", "Run a program that uses ONNX Runtime, with Ortolan in its place")
                       ->footer("Example:\n  ortolan exec -- ./server --port 8080");
  exec->add_option("program", arguments.program, "The program and its arguments, after --")->required();
  exec->callback([&arguments] { cli::exec(arguments); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsage;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_command(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "ortolan: " << error.what() << '\n';
    return kFailed;
  }
}

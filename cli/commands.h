#pragma once

#include <ortolan/ortolan.hpp>

namespace ortolan::cli {

enum ExitCode { kSuccess, kFailure, kWrongUsage, kAnswersDiffer, kUnsupported };

struct Arguments {
  std::string model;
  std::vector<std::string> inputs;  // FILE or NAME=FILE
  std::vector<std::string> dims;    // NAME=SIZE, for generated inputs
  int threads = 0;
  bool json = false;

  std::string plugin;
  size_t device = 0;
  std::vector<std::string> plugin_options;  // KEY=VALUE

  std::vector<std::string> outputs;
  std::string output_folder;

  std::string other_library;
  double seconds = 2;
  std::optional<double> tolerance;

  std::string trace_file;
  std::string html_file;

  std::vector<std::string> program;  // with its arguments
};

ExitCode run(const Arguments& arguments);
ExitCode inspect(const Arguments& arguments);
ExitCode bench(const Arguments& arguments);
ExitCode check(const Arguments& arguments);
ExitCode profile(const Arguments& arguments);
// Returns only by throwing.
ExitCode exec(const Arguments& arguments);

}  // namespace ortolan::cli

#pragma once

// The result of a command, as CI services show it.

#include <cstdint>
#include <string>
#include <vector>

namespace leakloop {

struct TestCase {
  enum class Outcome : std::uint8_t { Passed, Failed, Error, Skipped };

  std::string name;
  Outcome outcome = Outcome::Passed;
  std::string message;  ///< one line
  std::string details;
};

struct TestRun {
  std::string name;
  std::string summary;
  double seconds = 0;
  std::vector<TestCase> cases;
};

std::string to_junit(const TestRun& run);
/// For a job summary. Cases that passed are only counted.
std::string to_markdown(const TestRun& run);

}  // namespace leakloop

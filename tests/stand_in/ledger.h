#pragma once

// What tests can read from the stand-in and ask of it. They reach it by `dlsym` of `stand_in_ledger`.

#include <cstdint>
#include <map>
#include <string>

namespace stand_in {

struct Ledger {
  std::map<std::string, std::int64_t> calls;  ///< by the name of the function
  std::int64_t calls_in_all = 0;
  std::int64_t longest_grid = 0;  ///< in threads
  std::int64_t resources = 0;     ///< the allocations, streams and handles that are alive
  std::int64_t broken_rules = 0;

  std::int64_t failing_call = -1;  ///< That call fails, counting as `calls_in_all` does.
  std::string failed;              ///< the name of the function that was made to fail
};

}  // namespace stand_in

extern "C" stand_in::Ledger* stand_in_ledger();

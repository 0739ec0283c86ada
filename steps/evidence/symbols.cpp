#include "steps/evidence/symbols.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <regex>

namespace leakloop::steps::evidence {
namespace {

std::string readable(const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  const std::string name = without_arguments(demangled && symbol[0] == '_' ? demangled.get() : symbol);
  return name.substr(0, name.find('.'));  // The compiler numbers its copies of a function.
}

/// Only what is in the file itself is read, so that no server is asked for more.
int find_no_debug_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/, Dwarf_Addr /*base*/,
                       const char* /*file*/, const char* /*link*/, GElf_Word /*checksum*/, char** /*found*/) {
  return -1;
}

constexpr Dwfl_Callbacks kCallbacks{.find_debuginfo = find_no_debug_file,
                                    .section_address = dwfl_offline_section_address};

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value);
  return value;
}

}  // namespace

class Symbols::File {
 public:
  explicit File(const std::string& path)
      : path_(path), module_(dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true)) {
    dwfl_report_end(session_.get(), nullptr, nullptr);
    // libdw's own search reads the whole table for each address, and PyTorch's has half a million entries.
    for (int index = module_ != nullptr ? dwfl_module_getsymtab(module_) : 0; index-- > 0;) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name =
          dwfl_module_getsym_info(module_, index, &symbol, &address, nullptr, nullptr, nullptr);
      const bool is_local = GELF_ST_TYPE(symbol.st_info) == STT_TLS;
      if (name != nullptr && symbol.st_size > 0)
        symbols_.push_back({{is_local, is_local ? symbol.st_value : address}, symbol.st_size, name});
    }
    std::ranges::sort(symbols_, {}, &Symbol::place);
  }

  std::string name_at(std::uint64_t address, bool is_thread_local) const {
    const auto after =
        std::ranges::upper_bound(symbols_, std::pair(is_thread_local, address), {}, &Symbol::place);
    const bool is_inside = after != symbols_.begin() && after[-1].place.first == is_thread_local &&
                           address < after[-1].place.second + after[-1].size;
    return is_inside ? readable(after[-1].name) : "";
  }

  std::vector<Frame> frames_at(std::uint64_t address) const {
    std::vector<Frame> frames{{.file = path_}};
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = unit_at(address, bias);
    if (Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, address - bias) : nullptr) {
      frames[0].file = dwarf_linesrc(line, nullptr, nullptr);
      dwarf_lineno(line, &frames[0].line);
      add_inlining_frames(*unit, address - bias, frames);
    }
    frames.back().function = name_at(address, false);
    return frames;
  }

 private:
  struct Symbol {
    std::pair<bool, std::uint64_t> place;  ///< whether it is thread-local, and its address
    std::uint64_t size;
    const char* name;
  };

  /// Clang writes no table of addresses, so the units are asked one by one.
  Dwarf_Die* unit_at(std::uint64_t address, Dwarf_Addr& bias) const {
    Dwarf_Die* unit = nullptr;
    while (module_ != nullptr && (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr) {
      if (dwarf_haspc(unit, address - bias) > 0) break;
    }
    return unit;
  }

  /// Descends to the address. Each inlined call on the way knows the line of its caller.
  static void add_inlining_frames(Dwarf_Die& scope, Dwarf_Addr address, std::vector<Frame>& frames) {
    Dwarf_Die child;
    for (int status = dwarf_child(&scope, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
      if (dwarf_tag(&child) != DW_TAG_namespace && dwarf_haspc(&child, address) <= 0) continue;
      add_inlining_frames(child, address, frames);
      Dwarf_Die unit;
      Dwarf_Files* files = nullptr;
      if (dwarf_tag(&child) != DW_TAG_inlined_subroutine ||
          dwarf_getsrcfiles(dwarf_diecu(&child, &unit, nullptr, nullptr), &files, nullptr) != 0)
        continue;
      Dwarf_Attribute attribute;
      const char* name = dwarf_formstring(dwarf_attr_integrate(&child, DW_AT_linkage_name, &attribute));
      if (name == nullptr) name = dwarf_diename(&child);
      frames.back().function = name != nullptr ? readable(name) : "";
      const char* file = dwarf_filesrc(files, number_of(child, DW_AT_call_file), nullptr, nullptr);
      frames.push_back(
          {"", file != nullptr ? file : "", static_cast<int>(number_of(child, DW_AT_call_line))});
    }
  }

  std::string path_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{dwfl_begin(&kCallbacks), dwfl_end};
  Dwfl_Module* module_;
  std::vector<Symbol> symbols_;
};

Symbols::Symbols() = default;
Symbols::~Symbols() = default;

Symbols::File& Symbols::open(const std::string& file) {
  std::unique_ptr<File>& opened = files_[file];
  if (!opened) opened = std::make_unique<File>(file);
  return *opened;
}

std::vector<Frame> Symbols::frames_at(const std::string& file, std::uint64_t address) {
  return open(file).frames_at(address);
}

std::string Symbols::variable_at(const std::string& file, std::uint64_t address, bool is_thread_local) {
  return open(file).name_at(address, is_thread_local);
}

std::string without_arguments(std::string_view name) {
  std::string plain;
  int depth = 0;
  for (const char c : name) {
    depth += c == '<' || c == '(' || c == '[' || c == '{' ? 1 : 0;
    if (depth == 0) plain += c;
    depth -= (c == '>' || c == ')' || c == ']' || c == '}') && depth > 0 ? 1 : 0;
  }
  // A lambda is known by the function that it is in. It leaves an empty scope behind, as an anonymous
  // namespace does.
  static const std::regex kLeftOut(R"( const\b| &&?$|(::)+operator(?= const| &|::| *$)|::(?=::))");
  plain = std::regex_replace(plain, kLeftOut, "");
  plain.erase(plain.find_last_not_of(" :") + 1);
  if (!plain.starts_with("operator ")) plain.erase(0, plain.rfind(' ') + 1);
  return plain.starts_with("::") ? plain.substr(2) : plain;
}

}  // namespace leakloop::steps::evidence

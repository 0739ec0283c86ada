# Only the programs need toml++, so closed steps are a library apart from the checks that other projects link.
find_path(LEAKLOOP_TOML_HEADERS toml++/toml.h REQUIRED)
foreach(flavour IN LISTS LEAKLOOP_FLAVOURS)
  leakloop_library(steps ${flavour} HOT *.cpp COLD target_file.cpp script.cpp EXCEPT preload/*.cpp)
  target_link_libraries(steps_${flavour} PUBLIC properties_${flavour})
  target_include_directories(steps_${flavour}_cold SYSTEM PRIVATE ${LEAKLOOP_TOML_HEADERS})
  target_compile_options(steps_${flavour} PRIVATE -O1)
endforeach()

# This goes into someone else's Python, which may bring a C++ library of its own.
add_library(preload MODULE preload/crashes.cpp preload/heap.cpp preload/lines.cpp)
target_include_directories(preload PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(preload PRIVATE -O2 -fno-exceptions -fno-builtin)
target_link_options(preload PRIVATE LINKER:--as-needed)
set_target_properties(preload PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/leakloop)

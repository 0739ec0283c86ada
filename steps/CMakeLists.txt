# Only the programs need toml++ and libdw, so closed steps are a library apart from the checks that other projects link.
find_path(LEAKLOOP_TOML_HEADERS toml++/toml.h REQUIRED)
find_library(LEAKLOOP_DW_LIBRARY dw REQUIRED)
leakloop_library(steps_release HOT *.cpp COLD target_file.cpp script.cpp EXCEPT preload/*.cpp)
target_link_libraries(steps_release PUBLIC properties_release PRIVATE ${LEAKLOOP_DW_LIBRARY})
target_include_directories(steps_release_cold SYSTEM PRIVATE ${LEAKLOOP_TOML_HEADERS})
target_compile_options(steps_release PRIVATE -O1)

# This goes into someone else's Python, which may bring another C++ library. So it has a copy of its own, and hides it.
file(GLOB sources CONFIGURE_DEPENDS preload/*.cpp)
add_library(preload MODULE ${sources})
target_include_directories(preload PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(preload PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(preload PRIVATE -O2 -fno-builtin)
target_link_options(preload PRIVATE -static-libstdc++ LINKER:--as-needed,--version-script,${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
set_target_properties(preload PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/leakloop
  UNITY_BUILD ${LEAKLOOP_UNITY} UNITY_BUILD_BATCH_SIZE 0)

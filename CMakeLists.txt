cmake_minimum_required(VERSION 3.22)
project(leakloop VERSION 0.2.0 LANGUAGES CXX DESCRIPTION "Finds, explains and shrinks autograd memory leaks")

include(CMakeDependentOption)
# Inside another project, only the libraries are built.
option(LEAKLOOP_PROGRAMS "Build the command line, with an engine in which defects can be planted" ${PROJECT_IS_TOP_LEVEL})
option(LEAKLOOP_CUDA "Build the CUDA device if the toolkit is found" ${PROJECT_IS_TOP_LEVEL})
option(LEAKLOOP_UNITY "Compile each folder as one unit" ON)
cmake_dependent_option(LEAKLOOP_SANITIZED "Build the fuzzers, and the tests under ASan and UBSan (needs Clang)"
  ON LEAKLOOP_PROGRAMS OFF)
option(LEAKLOOP_SANITIZE_ALL "Sanitize all code, and not only the engine, the interpreter and the model" OFF)
# The source that pip installs has no tests.
cmake_dependent_option(LEAKLOOP_TESTS "Build the tests and benchmarks" ON
  "LEAKLOOP_PROGRAMS;EXISTS \"${PROJECT_SOURCE_DIR}/tests\"" OFF)
cmake_dependent_option(LEAKLOOP_INSTALL "Add the rules for installing and packaging" ON LEAKLOOP_PROGRAMS OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
set(BLA_VENDOR OpenBLAS)
find_package(BLAS REQUIRED)

include(cmake/Flavours.cmake)
include(cmake/Cuda.cmake)
include(cmake/Assets.cmake)

# The engine that other projects link has every planted defect compiled out.
foreach(engine engine_release engine_library)
  leakloop_library(${engine} HOT engine/*.cpp)
  target_link_libraries(${engine} PUBLIC fmt::fmt PRIVATE BLAS::BLAS ${CMAKE_DL_LIBS})
endforeach()
target_compile_definitions(engine_release PUBLIC LEAKLOOP_PLANT_DEFECTS)
add_library(leakloop::engine ALIAS engine_library)

leakloop_library(properties_release HOT properties/*.cpp
  COLD properties/plumbing/*.cpp properties/report/*.cpp properties/fixes/*.cpp properties/corpus/*.cpp)
target_include_directories(properties_release PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(properties_release PUBLIC rapidcheck nlohmann_json::nlohmann_json
  $<BUILD_INTERFACE:engine_$<IF:$<BOOL:${LEAKLOOP_PROGRAMS}>,release,library>> $<INSTALL_INTERFACE:leakloop::engine>)
add_library(leakloop::checks ALIAS properties_release)

if(NOT LEAKLOOP_PROGRAMS)
  set_target_properties(engine_release PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()
set_target_properties(engine_library PROPERTIES EXCLUDE_FROM_ALL ON)

find_package(CLI11 REQUIRED)
# Checking a loop allocates many small objects.
add_library(fast_heap OBJECT fuzz/entry/free_lists.cpp)
find_library(LEAKLOOP_JEMALLOC jemalloc)
if(LEAKLOOP_JEMALLOC)
  target_link_libraries(fast_heap INTERFACE ${LEAKLOOP_JEMALLOC})
endif()
add_subdirectory(steps)
add_subdirectory(fuzz)
add_subdirectory(cli)
if(LEAKLOOP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(LEAKLOOP_INSTALL)
  include(cmake/Install.cmake)
endif()

# Gives leakloop::engine and leakloop::checks.

include(CMakeFindDependencyMacro)
find_dependency(fmt)
find_dependency(nlohmann_json)
find_dependency(rapidcheck CONFIG)
find_dependency(BLAS)
include(${CMAKE_CURRENT_LIST_DIR}/leakloopTargets.cmake)

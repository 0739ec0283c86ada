# The CUDA device, as a module that the engine loads on demand from lib/leakloop/ beside bin/.

add_custom_target(cuda_device)
if(NOT LEAKLOOP_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublas)
  message(STATUS "leakloop: building without the cuda device, which needs the CUDA toolkit 12 or later")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Machine code for Hopper; the driver compiles the PTX for any other GPU from Turing on.
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90-real)
endif()
enable_language(CUDA)

add_library(cuda_module MODULE engine/devices/cuda.cu)
target_include_directories(cuda_module PRIVATE ${PROJECT_SOURCE_DIR})
# CMake 3.25.1 does not know how to ask nvcc for C++20, so that flag takes the place of the one for C++17.
set(CMAKE_CUDA17_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA17_EXTENSION_COMPILE_OPTION -std=c++20)
target_compile_options(cuda_module PRIVATE --expt-relaxed-constexpr -Werror=cross-execution-space-call)
target_link_libraries(cuda_module PRIVATE CUDA::cublas)
set_target_properties(cuda_module PROPERTIES
  CUDA_STANDARD 17 PREFIX "" OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/leakloop)
add_dependencies(cuda_device cuda_module)

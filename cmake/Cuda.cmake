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

# A toolkit may be there and yet not work, as with a host compiler that is too new for it.
if(NOT DEFINED ENV{CUDACXX})
  set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "leakloop: building without the cuda device, because $ENV{CUDACXX} cannot compile a simple program")
  unset(CMAKE_CUDA_COMPILER CACHE)
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code needs no driver as new as the toolkit, and serves all later GPUs of its major version: here Turing,
  # Ampere and Ada, Hopper, and both kinds of Blackwell. The driver compiles the PTX for any other.
  set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90-real)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
enable_language(CUDA)

add_library(cuda_module MODULE engine/devices/cuda.cu)
target_include_directories(cuda_module PRIVATE ${PROJECT_SOURCE_DIR})
# CMake 3.25.1 does not know how to ask nvcc for C++20, so that flag takes the place of the one for C++17.
set(CMAKE_CUDA17_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA17_EXTENSION_COMPILE_OPTION -std=c++20)
target_compile_options(cuda_module PRIVATE --expt-relaxed-constexpr -Werror=cross-execution-space-call)
target_link_libraries(cuda_module PRIVATE CUDA::cublas)
# The program exports nothing to the module, and that would otherwise show only when it is loaded.
target_link_options(cuda_module PRIVATE LINKER:--no-undefined)
set_target_properties(cuda_module PROPERTIES
  CUDA_RUNTIME_LIBRARY Shared CUDA_STANDARD 17 PREFIX "" OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/leakloop)
add_dependencies(cuda_device cuda_module)

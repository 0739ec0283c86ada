# The programs find each other, the CUDA module and their data relative to bin/, so any prefix will do, and the
# installed tree can be moved. build/ has the same layout.

include(CMakePackageConfigHelpers)

add_custom_target(installed)
add_dependencies(installed leakloop fuzzers cuda_device engine_library)
# The launcher builds only what it runs.
install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" --build \"${PROJECT_BINARY_DIR}\" --target installed
  COMMAND_ERROR_IS_FATAL ANY)")
set_target_properties(engine_library PROPERTIES EXPORT_NAME engine OUTPUT_NAME leakloop_engine)
set_target_properties(properties_release PROPERTIES EXPORT_NAME checks OUTPUT_NAME leakloop_checks)

install(TARGETS leakloop RUNTIME DESTINATION bin)
if(TARGET leakloop-fuzzer)
  install(TARGETS leakloop-fuzzer leakloop-fast-fuzzer RUNTIME DESTINATION bin)
endif()
if(TARGET cuda_module)
  set_target_properties(cuda_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS cuda_module LIBRARY DESTINATION lib/leakloop)
endif()
install(TARGETS preload LIBRARY DESTINATION lib/leakloop)
install(DIRECTORY corpus python targets DESTINATION share/leakloop PATTERN __pycache__ EXCLUDE PATTERN *.egg-info EXCLUDE)
install(FILES README.md DESTINATION share/doc/leakloop)
install(DIRECTORY docs examples DESTINATION share/doc/leakloop)

install(TARGETS engine_library properties_release EXPORT leakloop ARCHIVE DESTINATION lib)
install(DIRECTORY engine properties include/leakloop/ DESTINATION include/leakloop FILES_MATCHING PATTERN *.h)
install(EXPORT leakloop NAMESPACE leakloop:: FILE leakloopTargets.cmake DESTINATION lib/cmake/leakloop)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/leakloopConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/leakloopConfig.cmake ${PROJECT_BINARY_DIR}/leakloopConfigVersion.cmake
  DESTINATION lib/cmake/leakloop)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The leakloop project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
# By name, because dpkg-shlibdeps would require the CUDA toolkit, which only --device cuda needs.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfmt-dev, libopenblas-dev, nlohmann-json3-dev, librapidcheck-dev, libdw-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3, g++")
if(LEAKLOOP_JEMALLOC)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libjemalloc-dev")
endif()
include(CPack)

# `check` writes the same page as `watch` and names the same causes, so the Python package's files are compiled into it.

foreach(name reporting/page.html reporting/page.css causes.json)
  set(asset ${PROJECT_SOURCE_DIR}/python/leakloop/${name})
  get_filename_component(variable ${name} NAME)
  file(READ ${asset} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
configure_file(cmake/shared_assets.h.in generated/shared_assets.h @ONLY)

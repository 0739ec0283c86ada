# `check` writes the same page as `watch`, so the Python package's markup and style are compiled into it.

foreach(kind html css)
  set(asset ${PROJECT_SOURCE_DIR}/python/leakloop/reporting/page.${kind})
  file(READ ${asset} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
configure_file(cmake/page_assets.h.in generated/page_assets.h @ONLY)

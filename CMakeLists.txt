cmake_minimum_required(VERSION 3.28)

project(MERIT) # the extension index takes no name that starts with "Slicer"

# To be filled in on publication (docs/slicer.md): the three URLs.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_CONTRIBUTORS "SlicerMERIT contributors")
set(EXTENSION_DESCRIPTION "Stages liver fibrosis from MRI and blood values and says how far to trust each answer. Segments and measures the liver and spleen, with error bars. Research use only.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_RECOMMENDS "PyTorch") # for training alone
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Slicer's macro silently leaves out whatever it is not given, so give it every file in the module's folders.
macro(merit_add_module name library)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
    "${name}Lib/*" "${library}/*" "Resources/*")
  list(FILTER files EXCLUDE REGEX "/__pycache__/|/\\.")
  set(scripts ${files})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER files EXCLUDE REGEX "\\.py$")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${name}.py ${scripts} RESOURCES ${files} WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${name}.py)
  endif()
endmacro()

# Slicer packages neither by itself, and the bundled segmenter's licence is in NOTICE.
install(FILES LICENSE NOTICE DESTINATION "${Slicer_INSTALL_THIRDPARTY_SHARE_DIR}/${PROJECT_NAME}" COMPONENT RuntimeLibraries)

add_subdirectory(MERITStaging)
add_subdirectory(MERITStaging/CLI)
add_subdirectory(MERITTraining)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})

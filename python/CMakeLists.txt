find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${native_sources})
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(_native PRIVATE Python::NumPy ortolan_own_cxx_library ${CMAKE_DL_LIBS})
# The package is used from the build folder only once it is installed, as the component `python`.
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A wheel holds no links, so each further name of the library is a tiny one that needs it.
file(CONFIGURE OUTPUT alias.c CONTENT "void ortolan_alias(void) {}\n")
add_library(ortolan_alias MODULE ${CMAKE_CURRENT_BINARY_DIR}/alias.c)
target_link_libraries(ortolan_alias PRIVATE ortolan)
target_link_options(ortolan_alias PRIVATE LINKER:--no-as-needed LINKER:--version-script=${PROJECT_BINARY_DIR}/src/releases/exports.map
                    LINKER:--undefined-version LINKER:-z,noseparate-code -s)
set_target_properties(ortolan_alias PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
add_custom_target(python_package DEPENDS _native ortolan_alias ortolan_cli)

set(only_on_request COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ortolan _ortolan_redirect DESTINATION . ${only_on_request} PATTERN __pycache__ EXCLUDE)
ortolan_licence(nanobind ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(DIRECTORY ${ORTOLAN_LICENCES} DESTINATION ortolan ${only_on_request})
install(FILES ortolan.pth DESTINATION . ${only_on_request})
install(TARGETS _native DESTINATION ortolan ${only_on_request})
install(TARGETS ortolan LIBRARY DESTINATION ortolan/lib ${only_on_request} NAMELINK_SKIP)
install(TARGETS ortolan_redirect DESTINATION ortolan/lib ${only_on_request})
install(TARGETS ortolan_cli DESTINATION ortolan/bin ${only_on_request})
list(TRANSFORM ORTOLAN_RELEASES PREPEND libonnxruntime.so. OUTPUT_VARIABLE names)
foreach(name libonnxruntime.so ${names})
  install(PROGRAMS $<TARGET_FILE:ortolan_alias> DESTINATION ortolan/lib RENAME ${name} ${only_on_request})
endforeach()

# The library has ONNX Runtime's names, so it gets a folder of its own, where it can neither replace nor hide the real one.
include(CMakePackageConfigHelpers)
set(library_folder ${CMAKE_INSTALL_LIBDIR}/ortolan)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ortolan)

install(TARGETS ortolan EXPORT ortolan LIBRARY DESTINATION ${library_folder})
install(TARGETS ortolan_redirect LIBRARY DESTINATION ${library_folder})
if(TARGET ortolan_images)
  install(TARGETS ortolan_images LIBRARY DESTINATION ${library_folder})
endif()
list(TRANSFORM ORTOLAN_RELEASES PREPEND ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libonnxruntime.so. OUTPUT_VARIABLE links)
install(FILES ${links} DESTINATION ${library_folder})
install(DIRECTORY include/ortolan TYPE INCLUDE)

file(RELATIVE_PATH from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/ortolan)
# The second place is that in the Python package.
set_target_properties(ortolan_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${from_programs};$ORIGIN/../lib")
install(TARGETS ortolan_cli)

install(FILES LICENSE THIRD_PARTY_NOTICES.md TYPE DOC)
install(DIRECTORY ${ORTOLAN_LICENCES} TYPE DOC)

file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(CONFIGURE OUTPUT ortolan.pc @ONLY CONTENT [[
prefix=${pcfiledir}/@to_prefix@
libdir=${prefix}/@library_folder@

Name: ortolan
Description: An ONNX inference engine with the C ABI of ONNX Runtime
Version: @PROJECT_VERSION@
Cflags: -I${prefix}/@CMAKE_INSTALL_INCLUDEDIR@
Libs: -L${libdir} -Wl,-rpath,${libdir} -lonnxruntime
]])
install(FILES ${PROJECT_BINARY_DIR}/ortolan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(EXPORT ortolan NAMESPACE ortolan:: FILE ortolan-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ortolan-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ortolan-config-version.cmake DESTINATION ${package_folder})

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
set_target_properties(ortolan_cli PROPERTIES INSTALL_RPATH $ORIGIN/${from_programs})
install(TARGETS ortolan_cli)

install(EXPORT ortolan NAMESPACE ortolan:: FILE ortolan-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ortolan-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ortolan-config-version.cmake DESTINATION ${package_folder})

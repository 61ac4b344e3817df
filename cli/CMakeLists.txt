file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(ortolan_cli ${cli_sources})
target_include_directories(ortolan_cli PRIVATE .)
target_link_libraries(ortolan_cli PRIVATE ortolan::ortolan headers::cli11 headers::fmt headers::json headers::protozero ortolan_minizip
                      ${ORTOLAN_UTF8PROC} ${CMAKE_DL_LIBS})
set_target_properties(ortolan_cli PROPERTIES OUTPUT_NAME ortolan)

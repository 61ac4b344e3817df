file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(ortolan_cli ${cli_sources})
target_link_libraries(ortolan_cli PRIVATE ortolan::ortolan headers::cli11 headers::fmt headers::json ${CMAKE_DL_LIBS})
set_target_properties(ortolan_cli PROPERTIES OUTPUT_NAME ortolan)

# What reads and writes files is fuzzed on its own.
file(GLOB file_sources CONFIGURE_DEPENDS formats/*.cpp output.cpp)
add_library(ortolan_cli_files STATIC ${file_sources})
target_include_directories(ortolan_cli_files PUBLIC .)
target_link_libraries(ortolan_cli_files PUBLIC ortolan::ortolan headers::json PRIVATE headers::protozero ortolan_minizip
                      ${ORTOLAN_UTF8PROC})

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM cli_sources ${file_sources})
add_executable(ortolan_cli ${cli_sources})
target_link_libraries(ortolan_cli PRIVATE ortolan_cli_files headers::cli11 ortolan_own_cxx_library ${CMAKE_DL_LIBS})
set_target_properties(ortolan_cli PROPERTIES OUTPUT_NAME ortolan)

add_library(run_loop MODULE EXCLUDE_FROM_ALL run_loop.cpp)
target_include_directories(run_loop PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_executable(serving EXCLUDE_FROM_ALL serving.cpp)
target_include_directories(serving PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(serving PRIVATE ortolan::ortolan Threads::Threads)

add_custom_target(benchmarks DEPENDS ortolan run_loop serving)

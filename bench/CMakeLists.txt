add_library(run_loop MODULE EXCLUDE_FROM_ALL run_loop.cpp)
target_include_directories(run_loop PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_executable(serving EXCLUDE_FROM_ALL serving.cpp)
target_include_directories(serving PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(serving PRIVATE ortolan::ortolan Threads::Threads)

# The library, with a team that only times its chunks.
set(for_each _ZN7ortolan6engine4Team8for_eachElNS0_11FunctionRefIFvliEEE)
set(now _ZNSt6chrono3_V212steady_clock3nowEv)
add_library(splitting MODULE EXCLUDE_FROM_ALL splitting.cpp $<TARGET_OBJECTS:ortolan>)
target_compile_definitions(splitting PRIVATE ORTOLAN_FOR_EACH="${for_each}" ORTOLAN_NOW="${now}")
target_link_libraries(splitting PRIVATE ortolan_engine)
target_link_options(splitting PRIVATE LINKER:--wrap=${for_each},--wrap=${now} $<TARGET_PROPERTY:ortolan,LINK_OPTIONS>)

add_custom_target(benchmarks DEPENDS ortolan run_loop serving splitting)

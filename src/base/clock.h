#pragma once

// The clocks and durations of std::chrono, which <mutex> needs too. <chrono> itself brings all of <format>, and with it
// a second of compiling for each file.
#include <mutex>

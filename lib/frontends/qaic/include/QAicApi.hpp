/* SPDX-License-Identifier: MIT */
/*
 * The C++17 interface of Qualcomm's Cloud AI runtime, on vaccel. A QPC is a directory that holds
 * one .onnx file. Factories throw std::runtime_error; methods return a QStatus, and log its cause.
 */
#ifndef VACCEL_QAIC_API_HPP
#define VACCEL_QAIC_API_HPP

/* Programs rely on the vendor's header to bring these. */
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <limits>
#include <map>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "vaccel-qaic/program.hpp"

namespace qaic_fs = std::filesystem;

#endif

cmake_minimum_required(VERSION 3.10)
project(repro C)

find_package(OpenCL REQUIRED)

file(GLOB RUNTIME_SOURCES runtime/*.c)
add_executable(repro main.c ${RUNTIME_SOURCES})
target_link_libraries(repro PRIVATE OpenCL::OpenCL)

# The program looks for its files beside itself. The generator expression keeps Visual Studio from
# adding a folder for each configuration.
set_target_properties(repro PROPERTIES
    C_STANDARD 11
    RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_CURRENT_SOURCE_DIR}>")

find_package(OpenSSL REQUIRED)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)

gpuprof_library(client FOLDERS client fleet LINKS gpuprof_text gpuprof_service OpenSSL::Crypto)
gpuprof_library(certs FOLDERS certs LINKS gpuprof_client)
gpuprof_library(top FOLDERS top LINKS gpuprof_client gpuprof_export)
target_link_libraries(gpuprof_top PRIVATE PkgConfig::ncurses)
gpuprof_library(values SOURCES values.cpp LINKS gpuprof_analysis)

gpuprof_find_sources(commands commands)
add_executable(gpuprof main.cpp command_line.cpp ${commands})
target_link_libraries(gpuprof PRIVATE gpuprof_certs gpuprof_top gpuprof_values gpuprof_viewer CLI11::CLI11)
gpuprof_compile_as_one(gpuprof)

pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)

gpuprof_library(top
  SOURCES feed.cpp heading.cpp interactive.cpp pages.cpp plain.cpp recent_chunks.cpp screen.cpp
  LINKS gpuprof_live gpuprof_print)
target_link_libraries(gpuprof_top PRIVATE PkgConfig::ncurses)

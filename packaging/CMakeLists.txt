# What `cmake --install` installs. The bundle, the deb and the wheel all start from it.
include(GNUInstallDirs)

# Relative, so that an installation can be moved.
file(RELATIVE_PATH agent_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/gpuprof)
target_compile_definitions(gpuprof_control PRIVATE GPUPROF_AGENT_FOLDER="${agent_folder}")

# pip unpacks these to the same places under its own prefix.
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_LIBDIR ${SKBUILD_DATA_DIR}/lib)
  set(CMAKE_INSTALL_DATADIR ${SKBUILD_DATA_DIR}/share)
  set(CMAKE_INSTALL_DOCDIR ${SKBUILD_DATA_DIR}/share/doc/gpuprof)
else()
  install(DIRECTORY systemd/ DESTINATION lib/systemd/system)
endif()

install(TARGETS gpuprof gpuprofd RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(TARGETS gpuprof_agent LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpuprof)
install(FILES completions/gpuprof.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gpuprof)
install(FILES completions/gpuprof.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _gpuprof)
install(FILES completions/gpuprof.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES gpuprofd.toml ../LICENSE ../NOTICE ../README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)

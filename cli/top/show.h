// The two ways to show a feed. Each returns when the capture ends or the user
// quits, and throws Error at once if a filter matches nothing at first.
#pragma once

#include "cli/top/feed.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::top {

struct ShowOptions {
  analysis::ViewOptions view;
  Nanos interval = kSecond;
};

// It needs prepare_terminal().
void show_on_screen(Feed& feed, const ShowOptions& options);

// Frame after frame on the standard output.
void show_as_text(Feed& feed, const ShowOptions& options);

// One such frame.
void print_frame(const profile::Profile& profile,
                 const analysis::ViewOptions& options);

}  // namespace gpuprof::top

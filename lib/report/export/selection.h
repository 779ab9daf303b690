// What a view's filters keep, for the formats that hold more than its sums.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/query/view.h"

namespace gpuprof::report {

// The same filters and the same stacks, with equal ids, weighed another way.
analysis::View with_metric(const analysis::View& view, analysis::Metric metric);

// Which of Profile::cells count towards the view's metric.
std::vector<bool> counted_cells(const analysis::View& view);

// Which of Profile::events pass the view's filters, whatever its metric.
std::vector<bool> selected_events(const analysis::View& view);

bool weighs_samples(analysis::Metric metric);

// "rank 3, DataLoader worker, pid 4242 on node7".
std::string title_of(const profile::Process& process);

// "MainThread (4242)".
std::string title_of(const profile::Thread& thread);

}  // namespace gpuprof::report

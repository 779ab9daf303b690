// The ranks' collectives, one rank beneath the other.
//
// An item is twice its row in `data.collectives`, plus one for the part in which it waits for the last rank.

const collectiveCell = (item) => data.collectiveCells[data.collectives.cell[item >> 1]];

function collectiveFacts(item) {
  const { duration, waiting, bytes, sequence } = data.collectives;
  const { group, dtype, kernel } = collectiveCell(item);
  const row = item >> 1;
  return {
    Group: data.groups.text[group],
    Number: sequence[row] && countText(sequence[row]),
    Size: bytes[row] && `${bytesText(bytes[row])} of ${dtype}`,
    "Waiting for the last rank": waiting[row] >= 0 && (waiting[row] ? timeText(waiting[row]) : "none: it came last"),
    "Moving data": waiting[row] >= 0 && timeText(duration[row] - waiting[row]),
    Kernel: kernel,
  };
}

function splitAtLastRank({ start, end, item: rows }) {
  const lane = new Lane();
  rows.forEach((row, i) => {
    const joined = start[i] + Math.max(0, data.collectives.waiting[row]);
    if (joined > start[i]) lane.add(start[i], joined, 2 * row + 1);
    lane.add(joined, end[i], 2 * row);
  });
  return lane;
}

function collectiveTrack({ process, rows }) {
  const lanes = () => packLanes(data.collectives, rows).map(splitAtLastRank);
  return {
    label: data.processes[process].name,
    rows: memoized(() => rowsOfLanes(lanes(), {
      color: (item) => (item & 1 ? fillColor("awaiting") : fillColor("communication", collectiveCell(item).name)),
      text: (item) => (item & 1 ? `waits in ${collectiveCell(item).name}` : collectiveCell(item).name),
      stack: (item) => collectiveCell(item).stack,
      facts: collectiveFacts,
    })),
  };
}

const MOST_RANKS_LINED_UP = 256;

// It stands above the processes, in the form of one. The blamed ranks are always in it.
function collectiveGroups() {
  const ranks = new Map(data.ranks.map((rank) => [rank.process, rank]));
  const numberOf = ({ process }) => ranks.get(process)?.number ?? -1;
  const all = data.collectiveTracks.slice().sort((a, b) => numberOf(a) - numberOf(b));
  const shown = all.filter(({ process }, index) => index < MOST_RANKS_LINED_UP || ranks.get(process)?.isOdd);
  if (shown.length < 2) return [];
  const command = shown.length < all.length ? `the first of ${counted(all.length, "rank")}` : "";
  return [{
    process: { name: "Collectives", host: "", command },
    threads: data.threads,
    isOpen: shown.length <= 2 * MOST_OPEN_PROCESSES,
    showsQuiet: false,
    tracks: memoized(() => shown.map(collectiveTrack)),
  }];
}

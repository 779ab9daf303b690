// Sums weights by module, as `gpuprof report --by module` does. module_tree.h has the rules.

const PASSES = ["forward", "backward", "recompute"];
const [NO_MODULE, UNTIED_BACKWARD] = [0, 1];

const hasModules = () => data.allModules.name.length > UNTIED_BACKWARD + 1;

// `tree` is "all" or "folded". Gives the roots, and after them what is in no module. Each has its `children`.
function moduleRows(weights, tree) {
  const places = data[`${tree}Places`];
  const members = data[`${tree}Members`].module;
  const placeOf = data.stacks[`${tree}Place`];
  const values = new Float64Array(places.count.length);
  weights.byStack.forEach((value, stack) => (values[placeOf[stack]] += value));

  const rows = toObjects(data[`${tree}Modules`])
    .map((module) => ({ ...module, self: 0, total: 0, forward: 0, backward: 0, recompute: 0, children: [] }));
  let first = 0;
  values.forEach((value, place) => {
    const pass = PASSES[places.pass[place]];
    rows[places.innermost[place]].self += value;
    for (const id of members.subarray(first, (first += places.count[place]))) {
      rows[id].total += value;
      if (pass) rows[id][pass] += value;
    }
  });

  const roots = [];
  const modules = rows.filter(({ id, total }) => id > UNTIED_BACKWARD && total).sort((a, b) => b.total - a.total);
  for (const row of modules) (row.parent === NO_MODULE ? roots : rows[row.parent].children).push(row);
  return [...roots, ...[rows[UNTIED_BACKWARD], rows[NO_MODULE]].filter(({ total }) => total)];
}

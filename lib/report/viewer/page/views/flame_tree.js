// The nodes of a flame graph. A node's children are found only once it is wide enough to show them.

class FlameNode {
  value = 0;
  stacks = []; // Where each of the stacks through this node has got to,
  values = []; // and their values.
  #children = null;

  // `next(stack, value, add)` calls add(stack, value) for each step onwards.
  constructor(tree, next, parent = null, frame = -1) {
    Object.assign(this, { tree, next, parent, frame, depth: parent ? parent.depth + 1 : 0 });
  }

  // Largest first.
  get children() {
    if (this.#children) return this.#children;
    const byFrame = new Map();
    const add = (stack, value) => {
      const frame = this.tree.frame[stack];
      if (!byFrame.has(frame)) byFrame.set(frame, new FlameNode(this.tree, this.next, this, frame));
      const child = byFrame.get(frame);
      child.value += value;
      child.stacks.push(stack);
      child.values.push(value);
    };
    this.stacks.forEach((stack, i) => this.next(stack, this.values[i], add));
    return (this.#children = [...byFrame.values()].sort((a, b) => b.value - a.value || a.frame - b.frame));
  }

  get self() {
    return this.children.reduce((rest, child) => rest - child.value, this.value);
  }

  // From the root's child down to this node.
  get path() {
    const nodes = [];
    for (let node = this; node.parent; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  // The deepest node of this tree along the path of another tree's node.
  closestTo(other) {
    let node = this;
    for (const { frame } of other.path) {
      const child = node.children.find((each) => each.frame === frame);
      if (!child) break;
      node = child;
    }
    return node;
  }
}

function towardsCallees(tree, self) {
  const total = inclusive(tree, self);
  const firstCallee = new Int32Array(self.length);
  const nextSibling = new Int32Array(self.length);
  for (let stack = 1; stack < self.length; stack++) {
    if (!total[stack]) continue;
    nextSibling[stack] = firstCallee[tree.caller[stack]];
    firstCallee[tree.caller[stack]] = stack;
  }
  return (stack, _, add) => {
    for (let callee = firstCallee[stack]; callee; callee = nextSibling[callee]) add(callee, total[callee]);
  };
}

function towardsCallers(tree, self) {
  return (stack, value, add) => {
    if (!stack) self.forEach((own, leaf) => own && leaf && add(leaf, own));
    else if (tree.caller[stack]) add(tree.caller[stack], value);
  };
}

function flameTree(weights, reduction, inverted, withModules) {
  const tree = (withModules ? reducedTreeWithModules : reducedTree)(reduction);
  const self = new Float64Array(tree.caller.length);
  weights.byStack.forEach((value, stack) => (self[tree.of[stack]] += value));
  const root = new FlameNode(tree, (inverted ? towardsCallers : towardsCallees)(tree, self));
  return Object.assign(root, { value: weights.total, stacks: [0], values: [weights.total] });
}

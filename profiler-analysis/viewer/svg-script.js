// Zoom and search, inside each flame graph's SVG file. Nothing is kept in the address, so a
// reload gives the graph as it was written.
{
  const [CHAR_WIDTH, FEWEST_CHARS] = [7.25, 3];

  /**
   * @typedef {object} Frame
   * @property {Element} element
   * @property {Element} box
   * @property {string} name
   * @property {number} start In the unit of the counts, as is the width.
   * @property {number} width
   * @property {number} y
   */

  const part = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));
  const number = (/** @type {Element} */ element, /** @type {string} */ name) =>
    Number(element.getAttribute(name));
  const tooltip = (/** @type {Element} */ element) => element.firstElementChild?.textContent ?? '';

  const graph = part('frames');
  /** @type {Frame[]} Row by row from the root. */
  const frames = Array.from(graph.children, (element) => {
    const [text, box] = [tooltip(element), /** @type {Element} */ (element.children[1])];
    const [start, width] = [number(element, 'data-start'), number(element, 'data-width')];
    const name = text.slice(0, text.lastIndexOf(' ('));
    return { element, box, name, start, width, y: number(box, 'y') };
  });
  const wholeNames = new Map(
    Array.from(part('whole-names').children, (it) => [
      it.getAttribute('data-shown'),
      it.textContent,
    ]),
  );
  const root = /** @type {Frame} */ (frames[0]);
  let [zoomed, wanted] = [root, ''];

  /** Shows as much of its name as there is room for. */
  const label = (
    /** @type {Frame} */ frame,
    /** @type {string} */ x,
    /** @type {number} */ room,
  ) => {
    const chars = Math.floor((room - 6) / CHAR_WIDTH);
    let text = frame.box.nextElementSibling;
    if (chars < FEWEST_CHARS) return text?.remove();
    if (!text) {
      text = frame.element.appendChild(document.createElementNS(graph.namespaceURI, 'text'));
      text.setAttribute('dx', '3');
      text.setAttribute('y', `${frame.y + 11}`);
    }
    const letters = [...frame.name];
    text.setAttribute('x', x);
    text.textContent =
      letters.length > chars ? `${letters.slice(0, chars - 1).join('')}…` : frame.name;
  };

  const zoom = (/** @type {Frame} */ chosen) => {
    const [pixels, hasMoved] = [0.99 * innerWidth, chosen !== zoomed];
    zoomed = chosen;
    for (const frame of frames) {
      const [start, isAbove] = [frame.start - chosen.start, frame.y < chosen.y];
      const isShown = start < chosen.width && start + frame.width > 0;
      frame.element.classList.toggle('absent', !isShown);
      frame.element.classList.toggle('caller', isShown && isAbove);
      if (!isShown) continue;
      const [x, share] = isAbove ? [0, 1] : [start / chosen.width, frame.width / chosen.width];
      if (hasMoved) {
        frame.box.setAttribute('x', `${100 * x}%`);
        frame.box.setAttribute('width', `${100 * share}%`);
      }
      label(frame, `${100 * x}%`, share * pixels);
    }
    part('unzoom').classList.toggle('absent', chosen === root);
  };

  /** Names are written as in folded stacks, which change these characters. */
  const plain = (/** @type {string} */ text) =>
    text.toLowerCase().replaceAll(';', ':').replaceAll('\u00a0', ' ').trim();

  /** How much of the width has at least one of the frames. */
  const covered = (/** @type {Frame[]} */ some) => {
    let [sum, end] = [0, 0];
    for (const { start, width } of some.sort((a, b) => a.start - b.start)) {
      sum += Math.max(0, start + width - Math.max(start, end));
      end = Math.max(end, start + width);
    }
    return sum;
  };

  const search = (/** @type {string} */ text) => {
    wanted = text;
    const sought = plain(text);
    const has = (/** @type {string | null | undefined} */ name) =>
      plain(name ?? '').includes(sought);
    const matches = frames.filter((frame) => {
      const isMatch =
        sought !== '' && frame !== root && (has(frame.name) || has(wholeNames.get(frame.name)));
      return frame.element.classList.toggle('match', isMatch);
    });
    const percent = (/** @type {number} */ width) =>
      Number(((100 * width) / root.width).toFixed(1));
    const thin = Array.from(part('too-thin').children).filter((it) => has(it.textContent));
    // They may be inside one another, or inside a match that is drawn.
    const most = thin.reduce((sum, it) => sum + number(it, 'data-width'), 0);
    const drawn = covered(matches);
    const [share, more] = [drawn, Math.min(most, root.width - drawn)].map(percent);
    const doubt = more ? `, and up to ${more}% in frames too thin to draw` : '';
    part('matched').textContent = sought && `Matched: ${share}%${doubt}`;
    part('search').textContent = sought ? 'Clear search' : 'Search (Ctrl-F)';
  };

  const ask = () => search(prompt('Search the names for this text:', wanted) ?? wanted);
  const under = (/** @type {Event} */ event) => /** @type {Element} */ (event.target).closest('g');

  graph.addEventListener('click', (event) => {
    const element = under(event);
    zoom(frames.find((frame) => frame.element === element) ?? zoomed);
  });
  graph.addEventListener('mouseover', (event) => {
    part('details').textContent = tooltip(under(event) ?? root.element);
  });
  graph.addEventListener('mouseout', () => (part('details').textContent = ''));
  part('unzoom').addEventListener('click', () => zoom(root));
  part('search').addEventListener('click', () => (plain(wanted) ? search('') : ask()));
  addEventListener('keydown', (event) => {
    if (event.key === 'Escape') {
      zoom(root);
      search('');
    } else if (event.key === 'F3' || (event.key === 'f' && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      ask();
    }
  });
  addEventListener('scroll', () =>
    part('header').setAttribute('transform', `translate(0 ${scrollY})`),
  );
  addEventListener('resize', () => zoom(zoomed));
  zoom(root);
}

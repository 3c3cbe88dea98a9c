// Creates or edits an instance, in a form and in YAML at once.
/** @import { Json, Page } from '../lib/types.js' */
/** @import { Kind } from '../lib/k8s.js' */
/** @import { Side } from '../lib/merge.js' */
import { causesOf } from '../form/causes.js';
import { conflictNotice } from '../form/conflict.js';
import { Draft } from '../form/draft.js';
import { instanceForm } from '../form/form.js';
import { create, editable, EditConflict, update } from '../form/save.js';
import { skeleton } from '../form/schema.js';
import { Stash } from '../form/stash.js';
import { workspace } from '../form/workspace.js';
import { fill, h } from '../lib/dom.js';
import { allowed, read } from '../lib/k8s.js';
import { merge } from '../lib/merge.js';
import { aboutApi, instanceHref, instancesHref, loadProvided, titleOf, watchedBy } from '../lib/operator.js';
import { go, href, pick, reload } from '../lib/route.js';
import { field, select } from '../ui/inputs.js';
import { errorNotice, forbiddenNotice, notice, toast } from '../ui/states.js';
import { button, lines, pageHeader } from '../ui/widgets.js';

/** @param {Kind} kind @param {string} namespace @param {Json} [example] */
function newObject(kind, namespace, example) {
  const { metadata, ...rest } = editable(example ?? { spec: skeleton(kind.schema?.properties?.spec) ?? {} });
  const head = { apiVersion: `${kind.group}/${kind.version}`, kind: kind.kind };
  const object = { ...head, metadata: { name: 'example', ...metadata, namespace }, ...rest, ...head };
  if (!kind.namespaced) delete object.metadata.namespace;
  return object;
}

/** @type {Page} */
export default async function editor(params, signal) {
  const { item, csv, provided, kind, examples, description } = await loadProvided(params);
  const wanted = pick(params, 'in', 'instance');
  const stash = new Stash(
    instanceHref('editor', item, provided, { metadata: { namespace: wanted.in, name: wanted.instance } }),
  );
  const stashed = stash.read();

  // The stored object that the draft is an edit of. Null when creating. A draft that is restored keeps its own, so
  // that saving it still notices what others have changed since.
  let original = stashed?.original ?? (wanted.instance ? await read(kind, wanted.in, wanted.instance) : null);
  const watched = watchedBy(csv);
  const fromExample = (/** @type {number} */ at) => newObject(kind, watched[0] ?? item.namespace, examples[at]);
  const back = original ? instanceHref('instance', item, provided, original) : instancesHref(item, provided);

  const draft = new Draft(stashed?.value ?? (original ? editable(original) : fromExample(0)));
  const form = instanceForm(draft, kind, description.specDescriptors ?? [], Boolean(original));
  const views = workspace(draft, form, keepDraft);
  const { yaml } = views;
  const tooLarge = notice(
    'warn',
    'This draft is too large to keep',
    'It is lost if you leave the page before you save.',
  );
  tooLarge.hidden = true;
  const warnings = h('div', { class: 'stack' });
  const messages = h('div', { class: 'stack', role: 'status' });
  const save = button(original ? 'Save' : 'Create', () => submit(false), 'primary');
  /** @type {unknown} */
  let checkedNamespace = null;

  function keepDraft() {
    // YAML may finish parsing after its page has been left, and its draft saved or cancelled.
    if (signal.aborted) return;
    tooLarge.hidden = stash.write({ value: draft.value, typed: yaml.typed(), original });
  }

  function startAgain() {
    stash.clear();
    reload();
  }

  async function checkNamespace() {
    const namespace = kind.namespaced ? String(draft.get(['metadata', 'namespace']) ?? '') : '';
    if (namespace === checkedNamespace) return;
    checkedNamespace = namespace;
    const needs = {
      verb: original ? 'patch' : 'create',
      group: kind.group,
      resource: kind.plural,
      namespace,
      name: wanted.instance,
    };
    const permitted = await allowed(needs);
    if (namespace !== checkedNamespace) return;
    const unwatched = namespace && watched.length > 0 && !watched.includes(namespace);
    save.disabled = !permitted;
    fill(
      warnings,
      !permitted && forbiddenNotice(needs),
      unwatched && notice('warn', `The operator does not watch ${namespace}`, `It acts only in ${watched.join(', ')}.`),
    );
  }

  /** Makes the draft an edit of the object as it is now. It saves nothing. @param {Json} live @param {Side} winner */
  async function rebase(live, winner) {
    try {
      await yaml.settle();
    } catch (error) {
      fill(messages, errorNotice(error));
      return;
    }

    const { merged } = merge({ base: editable(original), mine: draft.value, theirs: editable(live) }, winner);
    original = live;
    views.replace(merged);
    fill(messages, notice('info', 'Your draft now builds on the stored object', 'Check it, then save.'));
    save.focus();
  }

  /** Marks the fields that the server refused, and returns what else there is to say. @param {unknown} error */
  function explain(error) {
    if (error instanceof EditConflict) return conflictNotice(error, original, (winner) => rebase(error.live, winner));

    const causes = causesOf(error, draft.value);
    const unplaced = form.showCauses(causes);
    if (causes.length === 0) return errorNotice(error);

    const where = unplaced.length < causes.length && 'See the marked fields.';
    return notice('bad', 'Not accepted', where, unplaced.length > 0 && lines(unplaced));
  }

  /** @param {boolean} dryRun */
  async function submit(dryRun) {
    if (save.ariaBusy) return;
    save.ariaBusy = 'true';
    fill(messages);
    try {
      await yaml.settle();
      form.showCauses([]);
      const saved = await (original ? update(kind, original, draft.value, dryRun) : create(kind, draft.value, dryRun));
      if (dryRun) {
        fill(messages, notice('good', 'The server accepts this'));
      } else {
        stash.clear();
        toast(`${original ? 'Saved' : 'Created'} ${saved.metadata.name}`);
        if (!signal.aborted) go(instanceHref('instance', item, provided, saved));
      }
    } catch (error) {
      fill(messages, explain(error));
    }
    save.ariaBusy = null;
  }

  draft.addEventListener('change', () => {
    fill(messages);
    checkNamespace();
  });
  checkNamespace();
  if (stashed && stashed.typed !== null) yaml.type(stashed.typed);

  const exampleField =
    !original &&
    examples.length > 1 &&
    field(
      'Start from example',
      select(
        examples.map((example, at) => [String(at), String(example.metadata?.name ?? `Example ${at + 1}`)]),
        '0',
        (at) => views.replace(fromExample(Number(at))),
      ),
    );
  const actions = h(
    'div',
    { class: 'actions' },
    h('a', { class: 'button', href: back, onclick: () => stash.clear() }, 'Cancel'),
    button('Validate', () => submit(true)),
    save,
  );
  return [
    pageHeader({
      trail: [
        ['Installed', href('installed')],
        [titleOf(item), instancesHref(item, provided)],
      ],
      title: original ? `Edit ${wanted.instance}` : `Create ${kind.kind}`,
      subtitle: aboutApi(provided),
      actions: exampleField,
    }),
    stashed && notice('info', 'Your unsaved draft is back', button('Discard it', startAgain, 'small')),
    !kind.schema &&
      notice(
        'info',
        'The schema cannot be read',
        'The form has only the fields that are set or described. Add others in the YAML.',
      ),
    views.node,
    h('div', { class: 'card stack dock' }, tooLarge, warnings, messages, actions),
  ];
}

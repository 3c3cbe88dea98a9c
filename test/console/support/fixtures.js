// The catalog of made-up operators that the tests use.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { operator } from './bundles.js';

export const MARKUP = `<img src=x onerror="window.pwned=1"><script>window.pwned=1</script><b id="injected">'"&</b>`;

/** An operator whose every text tries to run a script in the page, or to slow the Markdown renderer down. */
function markupOperator() {
  const description = [
    `# ${MARKUP}`,
    MARKUP,
    '[script](javascript:window.pwned=1) [mixed](JaVaScRiPt:window.pwned=1) [data](data:text/html,x) [local](/api/context)',
    '[safe](https://example.com/) [mail](mailto:someone@example.com) ![tracker](https://example.com/pixel.png) [defined][id]',
    '[id]: javascript:window.pwned=1',
    `| a | b |\n|---|---|\n| ${MARKUP} | **bold** |`,
    '>'.repeat(5000),
    '*a [b `c '.repeat(5000),
  ].join('\n\n');
  const references = [
    { schema: 'olm.package' },
    { schema: 'olm.channel', name: MARKUP },
    { schema: 'olm.bundle', name: 'markup.v1.0.0' },
  ];
  return [
    ...operator('markup', {
      text: MARKUP,
      description,
      links: [{ name: MARKUP, url: 'javascript:window.pwned=1' }],
      icon: '<script>window.pwned=1</script><rect width="40" height="40"/>',
    }),
    {
      schema: 'olm.deprecations',
      package: 'markup',
      entries: references.map((reference) => ({ reference, message: MARKUP })),
    },
  ];
}

/** Its first version reads Secrets, which a preview must mark. */
export const journeyOperator = (name) => operator(name, { versions: ['1.0.0', '1.1.0'], reads: 'secrets' });

function documentedOperator() {
  return operator('well-documented', {
    icon: null,
    links: [{ name: 'Manual', url: 'https://example.com/manual' }],
    annotations: {
      containerImage: 'example.com/well-documented:1.0.0',
      createdAt: '2024-03-09T10:00:00Z',
      repository: 'https://example.com/source',
    },
    spec: { maintainers: [{ name: 'Ada', email: 'ada@example.com' }] },
  });
}

/** A package for each test, so that none depends on another. */
export function samples() {
  const versions = ['1.0.0', '1.1.0'];
  return [
    ...['upgraded', 'pinned', 'watched', 'extension', 'refused', 'held'].map((name) => operator(name, { versions })),
    ...['manual', 'library', 'formed', 'typed', 'edited', 'contested', 'toured'].map((name) => operator(name)),
    ...['drafted', 'reported', 'unanswered', 'purged', 'unstarted', 'twin'].map((name) => operator(name)),
    ...['classic', 'tenant'].map(journeyOperator),
    documentedOperator(),
    operator('futuristic', { spec: { minKubeVersion: '99.0.0' } }),
    operator('leaning', { needs: 'rotten' }),
    ...['rotten', 'failed'].map((name) => operator(name, { image: 'example.com/unpullable:1' })),
    operator('dependent', { needs: 'library' }),
    operator('skipping', {
      versions: ['1.0.0', '1.1.0', '1.2.0', '2.0.0'],
      edges: { '1.2.0': { skips: ['skipping.v1.0.0'] }, '2.0.0': { skipRange: '>=1.1.0 <2.0.0' } },
    }),
    operator('broken', { image: 'example.com/unpullable:1' }),
    markupOperator(),
  ].flat();
}

/** Writes a file-based catalog in a new folder of this name, and returns the folder. */
export function writeCatalog(parent, name, documents) {
  const folder = join(parent, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'catalog.json'), documents.map((document) => JSON.stringify(document)).join('\n'));
  return folder;
}

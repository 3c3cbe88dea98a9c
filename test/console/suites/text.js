import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from '../support/harness.js';

const MARKDOWN = [
  ['### a\n##### b\nc\n---', '<h2>a</h2><h3>b</h3><h2>c</h2>'],
  [
    '**a** *b* `*c*` snake_case_name \\*d\\*',
    '<p><strong>a</strong> <em>b</em> <code>*c*</code> snake_case_name *d*</p>',
  ],
  ['a\n* b\n  * c\n* d\ne', '<p>a</p><ul><li><p>b</p><ul><li><p>c</p></li></ul></li><li><p>d\ne</p></li></ul>'],
  ['2. a\n\n   ```sh\n   # b\n   ```', '<ol start="2"><li><p>a</p><pre><code># b</code></pre></li></ol>'],
  ['> a  \n> b &amp; c', '<blockquote><p>a<br>b &amp; c</p></blockquote>'],
  [
    '[a][1], https://example.com/b.\n\n[1]: http://example.com',
    '<p><a href="http://example.com/">a</a>, <a href="https://example.com/b">https://example.com/b</a>.</p>',
  ],
  ['[![a](https://example.com/a.png)](https://example.com/b_(c))', '<p><a href="https://example.com/b_(c)">a</a></p>'],
  [
    'a|b\n-|-\nc|d',
    '<div><table><thead><tr><th>a</th><th>b</th></tr></thead><tbody><tr><td>c</td><td>d</td></tr></tbody></table></div>',
  ],
];

test('Markdown is rendered', async (t) => {
  const page = await open(t);
  for (const [source, expected] of MARKDOWN) {
    const html = await page.evaluate(
      async (text) => (await import('/assets/lib/markdown.js')).markdown(text).innerHTML,
      source,
    );
    assert.equal(html.replace(/ (target|rel|tabindex|class)="[^"]*"/g, ''), expected);
  }
});

// Stands in for Pyroscope: it decodes push.v1.PushRequest, and applies the default limits.
//
// It prints its port, and appends a line to received.jsonl for each request. A line on standard input
// sets the status of later answers; `hang` holds them until the next line. The process `surplus` is
// always over the limit of series. With an argument it uses TLS, from key.pem and certificate.pem.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';

const PAIR = { 1: ['name'], 2: ['value'] };
const SERIES = { 1: ['labels', PAIR], 2: ['samples', { 1: ['raw_profile'], 2: ['ID'] }] };
const REQUEST = { 1: ['series', SERIES] };

function check(condition, problem) {
  if (!condition) throw new Error(problem);
}

// Every field of these messages is length-delimited.
function decode(bytes, schema) {
  const message = Object.fromEntries(Object.values(schema).map(([name]) => [name, []]));
  let at = 0;
  const varint = () => (bytes[at++] & 128 ? (bytes[at - 1] & 127) + 128 * varint() : bytes[at - 1]);
  while (at < bytes.length) {
    const [key, length] = [varint(), varint()];
    check(key % 8 === 2 && schema[key >> 3] && at + length <= bytes.length, `bad field ${key}`);
    const [[name, inner], value] = [schema[key >> 3], bytes.subarray(at, (at += length))];
    message[name].push(inner ? decode(value, inner) : value);
  }
  return message;
}

function read(request, body) {
  check(request.url === '/push.v1.PusherService/Push', 'no such procedure');
  check(request.headers['content-type'] === 'application/proto', 'wrong content type');
  const { series } = decode(body, REQUEST);
  check(series.length === 1 && series[0].samples.length === 1, 'a retry could count twice');
  const text = ([bytes]) => new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  const pairs = series[0].labels.map(({ name, value }) => [text(name), text(value)]);
  const labels = Object.fromEntries(pairs);
  check(Object.keys(labels).length === pairs.length && pairs.length <= 30, 'too many labels');
  for (const [name, value] of pairs) {
    check(/^[a-zA-Z_]\w{0,1023}$/.test(name) && Buffer.byteLength(value) <= 2048, `bad ${name}`);
  }
  check(labels.__name__ && labels.service_name, 'a label is missing');
  const [{ raw_profile: profile, ID: id }] = series[0].samples;
  check(gunzipSync(profile[0]).length <= 4 << 20, 'too large');
  writeFileSync(`${text(id)}.pb.gz`, profile[0]);
  return { labels, id: text(id) };
}

let mode = '200';
const held = [];

async function serve(request, response) {
  const body = await buffer(request).catch(() => null);
  if (!body) return;
  if (mode === 'hang') await new Promise((resume) => held.push(resume));
  const { authorization, 'x-scope-orgid': tenant } = request.headers;
  const entry = { status: Number(mode), seconds: performance.now() / 1000, authorization, tenant };
  try {
    Object.assign(entry, read(request, body));
  } catch (problem) {
    Object.assign(entry, { status: 400, problem: problem.message });
  }
  if (entry.labels?.process === 'surplus') entry.status = 429;
  appendFileSync('received.jsonl', `${JSON.stringify(entry)}\n`);
  const isGood = entry.status === 200;
  response.setHeader('Content-Type', isGood ? 'application/proto' : 'application/json');
  response.writeHead(entry.status, mode === '429' ? { 'Retry-After': 2 } : {});
  // As careless as a proxy may be.
  response.end(isGood ? '' : JSON.stringify({ message: `no thanks, ${authorization}` }));
}

writeFileSync('received.jsonl', '');
const keys = () => ({ key: readFileSync('key.pem'), cert: readFileSync('certificate.pem') });
const server = process.argv[2] ? https.createServer(keys(), serve) : http.createServer(serve);
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
for await (const line of createInterface({ input: process.stdin })) {
  mode = line;
  held.splice(0).forEach((resume) => resume());
  console.log(mode);
}
process.exit();

// The loadable extension in better-sqlite3, found through NODE_PATH. Usage: node.js PATH/quire_vfs.so
"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const SKIPPED = 77;
const ROWS = 6000;
const URI = "file:app.db?vfs=quire&budget=4M";
const extension = path.resolve(process.argv[2]);

function loadDriver() {
  const Database = require("better-sqlite3");
  const loader = new Database(":memory:");
  loader.loadExtension(extension);
  loader.close();
  return Database;
}

function withUris() {
  const Database = loadDriver();
  const db = new Database(URI);
  db.exec(`CREATE TABLE t(id INTEGER PRIMARY KEY, body);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${ROWS})
    INSERT INTO t SELECT i, randomblob(1000) FROM n`);
  const { counters } = JSON.parse(db.pragma("quire_report=json", { simple: true }));
  assert.equal(counters.budget, 4 << 20);
  assert.ok(counters.backing_write_bytes >= ROWS * 1000);

  const stock = new Database("app.db", { timeout: 0 });
  assert.throws(() => stock.exec("SELECT * FROM t"), { code: "SQLITE_BUSY" });
  db.close();
  assert.equal(stock.pragma("integrity_check", { simple: true }), "ok");
  assert.equal(stock.prepare("SELECT count(*) FROM t").pluck().get(), ROWS);
  stock.close();
  assert.deepEqual(fs.readdirSync("."), ["app.db"]);
}

// The trap that the manual warns of, and the check that it gives.
function withoutUris() {
  const db = new (loadDriver())(URI);
  assert.deepEqual(db.pragma("quire_report"), []);
  db.close();
  assert.deepEqual(fs.readdirSync("."), [URI]);
}

function runCase(useUri) {
  const cwd = fs.mkdtempSync(path.join(process.env.QUIRE_TEST_DIR || os.tmpdir(), "quire-"));
  const env = { ...process.env, SQLITE_USE_URI: useUri };
  try {
    execFileSync(process.execPath, [__filename, extension, "case"], { cwd, env, stdio: "inherit" });
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}

// Releases before 12.3 ignore SQLITE_USE_URI, and 12.3.0 does not build from its package.
function hasDriver() {
  try {
    const { version } = require("better-sqlite3/package.json");
    return version.localeCompare("12.4", "en", { numeric: true }) >= 0;
  } catch {
    return false;
  }
}

if (process.argv[3] === "case") {
  (process.env.SQLITE_USE_URI ? withUris : withoutUris)();
} else if (hasDriver()) {
  runCase("1");
  runCase(undefined);
} else {
  console.log("skipped: better-sqlite3 12.4 or later is not installed, or not on NODE_PATH");
  process.exitCode = SKIPPED;
}

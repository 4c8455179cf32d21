// Checks the HAR on standard input against the public HAR 1.2 schema.
import { json } from "node:stream/consumers";
import validator from "har-validator";

try {
  await validator.har(await json(process.stdin));
} catch (error) {
  console.error(error.errors ?? error);
  process.exitCode = 1;
}

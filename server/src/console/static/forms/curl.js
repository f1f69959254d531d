// A request as a shell command. The token stays out of it.

import { contentTypeOf, urlOf } from '../api/client.js';
import { pretty } from '../api/json.js';

/** @param {string} text */
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** @param {ApiRequest} request */
export function curlOf(request) {
  const lines = [
    `curl -X ${request.method ?? 'GET'} ${quote(urlOf(request))}`,
    '-H "Authorization: Bearer $SUTLER_TOKEN"',
  ];
  if (request.body !== undefined) {
    lines.push(`-H ${quote(`Content-Type: ${contentTypeOf(request)}`)}`, `-d ${quote(pretty(request.body))}`);
  }
  return lines.join(' \\\n  ');
}

// This packs files and folders into one tar. The blob only refers to the files, so nothing is read
// until it is uploaded.

const BLOCK = 512;
const bytes = (text) => new TextEncoder().encode(text);
const padding = (size) => new Uint8Array(-size & (BLOCK - 1));

function header(type, size) {
  const block = new Uint8Array(BLOCK);
  const fields = {
    0: "file",
    100: "0000644",
    124: size.toString(8).padStart(11, "0"),
    148: "        ",
  };
  for (const [at, text] of Object.entries({ ...fields, 156: type, 257: "ustar  " })) {
    block.set(bytes(text), Number(at));
  }
  block.set(
    bytes(
      `${block
        .reduce((sum, byte) => sum + byte)
        .toString(8)
        .padStart(6, "0")}\0`,
    ),
    148,
  );
  return block;
}

/** Packs [path, File] pairs. Each path is stored as a GNU long name, so it may have any length. */
export function tar(entries) {
  const parts = entries.flatMap(([path, file]) => {
    const name = bytes(`${path}\0`);
    return [
      header("L", name.length),
      name,
      padding(name.length),
      header("0", file.size),
      file,
      padding(file.size),
    ];
  });
  return new Blob([...parts, new Uint8Array(2 * BLOCK)]);
}

async function filesUnder(entry) {
  if (entry.isFile)
    return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const [reader, children] = [entry.createReader(), []];
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length;) {
    children.push(...some);
  }
  return (await Promise.all(children.map(filesUnder))).flat();
}

export const chosen = (files) =>
  [...files].map((file) => [file.webkitRelativePath || file.name, file]);

export async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length
    ? (await Promise.all(entries.map(filesUnder))).flat()
    : chosen(transfer.files);
}

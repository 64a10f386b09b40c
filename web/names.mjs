// Chooses short names for the properties that only the two packages' own code uses.
import { basename, dirname } from "node:path";
import ts from "typescript";

const LETTERS = [..."etisnroahlcudfmwpgvbkyxzjqABCDEFGHIJKLMNOPQRSTUVWXYZ$_"];
export const NAMES = [...LETTERS, ...LETTERS.flatMap((second) => LETTERS.map((first) => first + second))];

/** Turns `#name` into an ordinary property, which needs no declaration. The client that a program holds keeps its own. */
export function unhide(file, text) {
  const prefix = `_${basename(dirname(file))}_${basename(file, ".ts")}_`.replaceAll("-", "_");
  return prefix === "_src_client_" ? text : text.replace(/#(?=[a-z])/g, prefix);
}

/**
 * Finds the names of properties. One is kept if a public file or an interface tagged `@external` declares it, if it is
 * anywhere a property of the platform's or is passed to a browser's function, or if the code also has it as a string.
 * One is `plain` if an object literal has it, or if it is optional.
 */
function survey(entries, publicFiles) {
  const lib = ["lib.es2023.d.ts", "lib.dom.d.ts"];
  const options = { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.NodeNext, strict: true, types: [], lib };
  const host = ts.createCompilerHost(options, true);
  host.readFile = (file) => (/(?<!\.d)\.ts$/.test(file) ? unhide(file, ts.sys.readFile(file)) : ts.sys.readFile(file));
  const program = ts.createProgram(entries, options, host);
  const checker = program.getTypeChecker();
  const found = { kept: new Set(), plain: new Set(), uses: new Map(), classes: [] };
  const foreign = (symbol) => symbol?.declarations?.some((d) => d.getSourceFile().isDeclarationFile);
  const has = (type, name) => (type?.types ?? [type]).some((t) => foreign(t?.getProperty(name)));

  const argumentOfPlatform = (node) => {
    const call = node.parent;
    if (ts.isBlock(node)) return "quit";
    if (!call?.arguments?.includes(node)) return false;
    return /lib\.dom\./.test(checker.getResolvedSignature(call)?.declaration?.getSourceFile().fileName);
  };

  function keeps(node, name, isPublic) {
    const { parent } = node;
    if (ts.isPropertyAccessExpression(node)) {
      const symbol = checker.getSymbolAtLocation(node.name);
      return !symbol || !!foreign(symbol) || !(symbol.flags & ts.SymbolFlags.ClassMember);
    }
    if (ts.isObjectBindingPattern(parent)) return has(checker.getTypeAtLocation(parent), name);
    if (ts.isObjectLiteralExpression(parent)) {
      return isPublic || has(checker.getContextualType(parent), name) || !!ts.findAncestor(parent, argumentOfPlatform);
    }
    const member = ts.isTypeElement(node) || ts.isClassElement(node) || ts.isParameterPropertyDeclaration(node, parent);
    return member ? isPublic || ts.getJSDocTags(parent).some((tag) => tag.tagName.text === "external") : undefined;
  }

  function visit(node, isPublic) {
    const key = node.propertyName ?? node.name;
    const name = key && ts.isIdentifier(key) && key.text;
    const keep = name ? keeps(node, name, isPublic) : undefined;
    if (keep) found.kept.add(name);
    if (keep !== undefined) {
      found.uses.set(name, (found.uses.get(name) ?? 0) + 1);
      if (ts.isObjectLiteralExpression(node.parent) || node.questionToken) found.plain.add(name);
    }
    if (ts.isStringLiteral(node)) found.kept.add(node.text);
    if (ts.isClassLike(node))
      found.classes.push(
        checker
          .getTypeAtLocation(node)
          .getProperties()
          .map((p) => p.name),
      );
    ts.forEachChild(node, (child) => void visit(child, isPublic));
  }

  const open = publicFiles.map((path) => program.getSourceFile(path));
  for (const file of program.getSourceFiles()) {
    if (!file.isDeclarationFile && !file.fileName.endsWith("_pb.ts")) visit(file, open.includes(file));
  }
  return found;
}

/**
 * Returns esbuild's options for the short names. Members of different classes may share one, which compresses better.
 * Plain objects get spread and merged, so each of their properties has a name to itself.
 */
export function shortNames(entries, publicFiles) {
  const { kept, plain, uses, classes } = survey(entries, publicFiles);
  const names = [...uses.keys()].filter((name) => !kept.has(name)).sort((a, b) => uses.get(b) - uses.get(a));
  const shared = (name) => !plain.has(name) && classes.some((members) => members.includes(name));
  const short = new Map();
  for (const name of [...names.filter(shared), ...names.filter((name) => !shared(name))]) {
    const rivals = shared(name)
      ? [...classes.filter((members) => members.includes(name)).flat(), ...names.filter((other) => !shared(other))]
      : names;
    const taken = new Set(rivals.map((rival) => short.get(rival)));
    const free = NAMES.find((candidate) => !taken.has(candidate) && !kept.has(candidate));
    short.set(name, free);
  }
  return { mangleProps: new RegExp(`^(${names.join("|")})$`), mangleCache: Object.fromEntries(short) };
}

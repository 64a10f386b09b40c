// usage: node declarations.mjs WEB
// Prints what the packages export, a line for each thing that a program may rely on.
import { createRequire } from "node:module";
import { resolve } from "node:path";

const web = resolve(process.argv[2]);
const ts = createRequire(`${web}/`)("typescript");
const entries = [
  { specifier: "tickmesh", file: `${web}/src/index.ts` },
  { specifier: "tickmesh-mesh", file: `${web}/src/mesh.ts` },
  { specifier: "tickmesh-math", file: `${web}/src/vector.ts` },
];
const config = ts.parseJsonConfigFileContent(ts.readConfigFile(`${web}/tsconfig.json`, ts.sys.readFile).config, ts.sys, web);
const program = ts.createProgram(entries.map((e) => e.file), config.options);
const checker = program.getTypeChecker();
const format = ts.TypeFormatFlags.NoTruncation | ts.TypeFormatFlags.UseAliasDefinedOutsideCurrentScope;
const spell = (type, more = 0) => checker.typeToString(type, undefined, format | more);
// A parameter with a default and an optional one have the same declaration, but the checker spells them differently.
const signature = (s) => checker.signatureToString(s, undefined, format).replace(/(\?: [^,()]+) \| undefined/g, "$1");
const isOptional = (member) => (member.flags & ts.SymbolFlags.Optional) !== 0;
const modifiers = (member) => (member.valueDeclaration ? ts.getCombinedModifierFlags(member.valueDeclaration) : 0);

function* members(type) {
  const own = (m) => !m.declarations?.some((d) => program.isSourceFileDefaultLibrary(d.getSourceFile()));
  const open = (m) => !m.name.startsWith("#") && !(modifiers(m) & ts.ModifierFlags.Private);
  for (const m of type.getProperties().filter((m) => own(m) && open(m))) {
    const readonly = modifiers(m) & ts.ModifierFlags.Readonly ? "readonly " : "";
    yield `.${m.name}${isOptional(m) ? "?" : ""}: ${readonly}${spell(checker.getTypeOfSymbol(m))}`;
  }
  for (const s of type.getCallSignatures()) yield ` call ${signature(s)}`;
}

function* features(symbol) {
  const parameters = symbol.declarations[0].typeParameters?.map((p) => p.getText()).join(", ");
  if (symbol.flags & ts.SymbolFlags.Type) {
    const type = checker.getDeclaredTypeOfSymbol(symbol);
    yield parameters ? ` type<${parameters}>` : " type";
    if (type.isUnion()) for (const part of type.types) yield ` may be ${spell(part)}`;
    else if (type.isClassOrInterface()) yield* members(type);
    else yield ` = ${spell(type, ts.TypeFormatFlags.InTypeAlias)}`;
    // One more required member breaks every object of the type, so they share a line.
    if (symbol.flags & ts.SymbolFlags.Interface) {
      const required = type.getProperties().filter((m) => !isOptional(m));
      yield ` requires { ${required.map((m) => m.name).sort().join(", ")} }`;
    }
  }
  if (symbol.flags & ts.SymbolFlags.Value) {
    const type = checker.getTypeOfSymbol(symbol);
    for (const s of type.getConstructSignatures()) yield ` new ${checker.signatureToString(s, undefined, format)}`;
    if (symbol.flags & ts.SymbolFlags.Variable) yield ` const ${spell(type)}`;
    else yield* members(type);
  }
}

for (const { specifier, file } of entries) {
  for (const exported of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))) {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    for (const feature of features(symbol)) console.log(`${specifier} ${exported.name}${feature}`);
  }
}

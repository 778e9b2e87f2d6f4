// undici has types only for its main entry. undici.ts declares the types of these files.
declare module "undici/lib/*";

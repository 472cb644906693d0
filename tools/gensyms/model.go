package main

// api is everything that goes into one Go package.
type api struct {
	lib       *library
	version   version
	release   string               // whose headers these are, such as "CUDA 13.2"
	byCName   map[string]*typeDecl // by every typedef name
	status    *typeDecl
	types     []*typeDecl
	constants []*constant // from macros; enumerators belong to their type
	functions []*function
	omitted   map[string]string // C name to reason
	unbound   []string          // prototypes that a patch leaves out
}

type typeKind int

const (
	kindScalar typeKind = iota
	kindHandle
	kindCallback
	kindAlias
	kindEnum
	kindStruct
	kindUnion
)

type typeDecl struct {
	kind  typeKind
	name  string
	cName string // what the documentation calls it
	cType string // a C expression for the type
	area  string

	underlying  string      // all but structs and unions
	signature   string      // kindCallback: the C type
	values      []*constant // kindEnum
	fields      []*field    // kindStruct, kindUnion
	size, align int64
	overAligned bool // C aligns it to more than any of its fields needs
	hasPointers bool
	version     *constant // what a struct's Version field must hold
}

// field is a member of a struct or union. An unnamed C union inside a struct is
// one field that holds the storage, with the union's own as members.
type field struct {
	name, cName  string
	typ          string
	offset, size int64
	hasPointers  bool
	members      []*field
}

type constant struct {
	name, cName string
	typ         string // empty if untyped
	literal     string // a Go expression
	value       int64  // unless isText
	isText      bool
	area        string
}

type function struct {
	name       string
	cName      string // what C programs call it
	symbol     string
	fallbacks  []string
	since      string
	replacedBy string // the Go name of the current revision, if this is an older one
	dropped    bool   // the newest headers have no revision of it
	deprecated bool
	params     []*param
	result     string // what it returns instead of a status: a Go type, or noResult
	area       string
}

// noResult is the result of a function that returns void.
const noResult = "void"

// passing is how an argument gets from Go to C.
type passing int

const (
	passInteger     passing = iota
	passPointer             // a typed Go pointer
	passUnsafe              // an unsafe.Pointer
	passEither              // a cudax.Pointer
	passWord                // a struct that fits an integer register
	passTyped               // a float or a larger struct
	passString              // a string
	passStringOrNil         // a string; empty is NULL
	passStrings             // a list of strings
	passStringOut           // a pointer to a string that C returns
)

type param struct {
	name    string
	typ     string
	passing passing
	count   string    // passStrings: the parameter that gives the length
	target  *typeDecl // passPointer: the struct pointed to, if it is one
}

package gen

import (
	"cmp"
	"go/token"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// typeWords spells the marks that tell template arguments and overloads apart.
var typeWords = strings.NewReplacer("*", " ptr ", "-", " neg ")

// camel joins the words of text, such as "MAX_size<float>", as in "MaxSizeFloat".
func camel(text string) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(typeWords.Replace(text), func(r rune) bool { return !isAlphanumeric(r) }) {
		if text == strings.ToUpper(text) {
			word = strings.ToLower(word)
		}
		letters := []rune(word)
		name.WriteString(string(unicode.ToUpper(letters[0])) + string(letters[1:]))
	}
	return name.String()
}

// exported returns an exported Go name for any text.
func exported(text string) string {
	name := camel(text)
	if !exportedName(name) {
		return "X" + name
	}
	return name
}

// typeName returns the default name of the Go type for a source file.
func typeName(stem string) string {
	name := exported(strings.ReplaceAll(stem, "-", " "))
	if strings.HasSuffix(name, "Kernels") {
		return name
	}
	return name + "Kernels"
}

// A namespace hands out each name once.
type namespace map[string]bool

func newNamespace(taken ...string) namespace {
	s := namespace{}
	for _, name := range taken {
		s[name] = true
	}
	return s
}

var endsInDigit = regexp.MustCompile(`\d$`)

// take returns the first of the choices that is free, or else the last with a number.
func (s namespace) take(choices ...string) string {
	for _, name := range choices {
		if !s[name] {
			s[name] = true
			return name
		}
	}
	stem := choices[len(choices)-1]
	if endsInDigit.MatchString(stem) {
		stem += "_"
	}
	for n := 2; ; n++ {
		if name := stem + strconv.Itoa(n); !s[name] {
			return s.take(name)
		}
	}
}

// A nameRequest asks for a Go name for one declaration.
type nameRequest struct {
	name    *string  // set once it is granted
	choices []string // from the plainest to the most telling
}

// assignNames gives a name to each request that has none yet. A choice that two of
// them share goes to neither, so that adding a declaration cannot give its name to
// another without the Go compiler noticing. All have the same number of choices.
func (s namespace) assignNames(claims []nameRequest) {
	if len(claims) == 0 {
		return
	}
	for level := range claims[0].choices {
		wanted := map[string]int{}
		for _, c := range claims {
			if *c.name == "" {
				wanted[c.choices[level]]++
			}
		}
		for _, c := range claims {
			if choice := c.choices[level]; *c.name == "" && wanted[choice] == 1 && !s[choice] {
				*c.name = s.take(choice)
			}
		}
	}
	for _, c := range claims {
		if *c.name == "" {
			s[c.choices[0]] = true
			*c.name = s.take(c.choices[0])
		}
	}
}

// reservedMethods are the generated type's own, and those whose signatures go vet prescribes.
var reservedMethods = []string{
	"Close", "Library",
	"GobDecode", "GobEncode", "MarshalJSON", "MarshalXML", "ReadByte", "ReadRune",
	"UnmarshalJSON", "UnmarshalXML", "UnreadByte", "UnreadRune", "WriteByte",
}

// parameterNames keeps each name that Go allows, in s.
func (s namespace) parameterNames(params []parameter) []string {
	names := make([]string, len(params))
	for i, p := range params {
		if p.name != "_" && token.IsIdentifier(p.name) && !s[p.name] {
			names[i] = s.take(p.name)
		}
	}
	for i, p := range params {
		switch {
		case names[i] != "":
		case token.IsKeyword(p.name):
			names[i] = s.take(p.name + "_")
		case p.name != "_" && token.IsIdentifier(p.name):
			names[i] = s.take(p.name)
		default:
			names[i] = s.take("arg" + strconv.Itoa(i+1))
		}
	}
	return names
}

// constantName names an enumerator after its type, as in ModeFast, unless the
// enumerator already starts with the type's name in C++.
func constantName(enum *typeDecl, enumerator string) string {
	name := camel(enumerator)
	if rest, ok := strings.CutPrefix(name, camel(enum.cName.short())); ok && rest != "" && !unicode.IsLower([]rune(rest)[0]) {
		name = rest
	}
	return enum.name + cmp.Or(name, "X")
}

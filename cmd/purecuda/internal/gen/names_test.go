package gen

import (
	"go/parser"
	"go/token"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNames(t *testing.T) {
	for symbol, want := range map[string]string{
		"vector_add":                  "VectorAdd",
		"MAX_SIZE":                    "MaxSize",
		"matMulTN":                    "MatMulTN",
		"_2d":                         "X2d",
		"_":                           "X",
		"_ZN2ns5scaleIfLin3EEEvPT_":   "ScaleFloatNeg3",
		"_ZN1a3BoxINS_1BIiEEE5InnerE": "Inner",
		"_Z3ArrIN2ns1PELi3EE":         "ArrP3",
		"Arr<ns::P,3>":                "ArrP3",
		"_ZN34_INTERNAL_00000000_4_a_cu_63c6aab236_GLOBAL__N__00000000_4_a_cu_63c6aab22avE": "Av",
	} {
		assert.Equal(t, want, exported(parseName(symbol).short()), symbol)
	}
	assert.Equal(t, cName{"ns::scale<float, -3>", "(float*)"}, parseName("_ZN2ns5scaleIfLin3EEEvPT_"))
}

func TestASharedNameGoesToNeither(t *testing.T) {
	names := make([]string, 5)
	newNamespace("Taken").assignNames([]nameRequest{
		{&names[0], []string{"Run", "ARun"}}, {&names[1], []string{"Run", "BRun"}},
		{&names[2], []string{"Same1", "Same1"}}, {&names[3], []string{"Same1", "Same1"}},
		{&names[4], []string{"Taken", "Taken"}},
	})
	assert.Equal(t, []string{"ARun", "BRun", "Same1_2", "Same1_3", "Taken2"}, names)
}

func FuzzForeignText(f *testing.F) {
	for _, seed := range []string{"_ZN2ns5scaleIfLi3EEEvPT_", "_ZN1SUt0_E", "a\n*/`\"\ufeff\x00\xff", "::<>::", "größe", "名前", "_ZZ2stiE3loc"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name := parseName(text)
		assert.True(t, exportedName(exported(name.short())))
		assert.True(t, exportedName(typeName(text)))
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p // "+inComment(text)+"\n", parser.ParseComments)
		require.NoError(t, err)
		assert.Empty(t, file.Decls)
		assert.Len(t, file.Comments[0].List, 1)
	})
}

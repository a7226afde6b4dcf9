# Stands in for a model. It logs each call, so that a test can count them.
echo "$1" >> calls.log
case $1:$KEYVET_NUMBER in
inputs:*) echo "sign($KEYVET_NUMBER) and sign(-7)" ;;
program:0) printf 'def sign(x):\n    return 1\n' ;;
program:1) printf 'def sign(x):\n    return min(1, x)\n' ;;
program:2) printf 'def sign(x):\n    return max(-1, min(1, x))\n' ;;
program:*) printf 'def sign(x):\n    return x and x // abs(x)\n' ;;
advice:*) echo "accept" ;;
tests:*) printf 'assert sign(0) == 0\nassert sign(-3) == -1\n' ;;
sets:*) printf 'Yes: [2, 3]\n```python\ndef member(x):\n    return x %% 2 == 0\n```\n' ;;
esac

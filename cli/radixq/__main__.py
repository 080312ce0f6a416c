from radixq.main import main

main()
